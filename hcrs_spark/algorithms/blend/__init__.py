"""Hide each secret among so many look-alikes that a recipient cannot pick it out."""
