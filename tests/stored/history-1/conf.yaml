input: {path: events.csv, layout: events, id: id, items: item}
output: {path: release}
sensitive: [[a, b]]
min_support: 20%
history: past
