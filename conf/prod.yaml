# Runs as it is on the sample. Every key is described in docs/config.md.
# Relative paths start at the working directory. Override any key with --set key=value.

input:
  path: conf/sample/clicks.dat   # file, folder or glob on any Spark file system; or table: shop.clicks
  # format: parquet              # text, csv, tsv, parquet, json, orc, ...; default: by extension
  # layout: events               # baskets (default): a row a transaction; events: a row an item; onehot; wide
  # id: session_id               # column or list of columns; required for events
  # items: page                  # the item column
  # order: event_time            # for secrets such as a -> b; true if items are listed in order
  # also_by: [user_id]           # hide the secrets in each user's sessions together, too
  # urls: path                   # /a?x=1, /a#top and /a/ are the page /a
  # separator: ","               # between the items of a line or a string; default: whitespace

output:
  path: release/                 # or table: partner.clicks
  overwrite: true                # replaces an earlier release, never other files; default: false
  # keep: [event_time]           # columns to release besides id and items

report:
  path: audit/                   # names the sensitive itemsets: never share it

# history: history/prod          # earlier releases, which later ones must agree with; as secret as the audit

sensitive:
  path: conf/sample/secrets.txt  # an itemset a line; or itemsets: [[a, b], [c, d]]

min_support: 1%                  # or a fraction such as 0.01, or min_count: 20
# disclosure: 0                  # where a secret must not occur at all; the default, blend, leaves what chance explains
# groups: {offers: {like: /offers/*}}   # for secrets such as @offers /account/cancel
# min_confidence: 50%            # for rules such as a b ==> c
algorithm: hcrs+                 # or hcrs, micf, minfia, maxfia
# max_item_loss: 10%             # the most that a frequent item may lose; default: 20%, more if its secrets need it
# max_misses_cost: 20%           # publish nothing if more of the other itemsets would be lost
# max_exposure: 25%              # add decoys until a recipient could learn at most this share of the secrets

# engine: spark                  # default: the hcrs command needs no Spark for local files
spark: {}                        # Spark properties; those given to spark-submit win
