input: {path: events.csv, layout: events, id: id, items: item, order: at}
output: {path: release}
sensitive: [{sequence: [a, b]}]
min_support: 20%
history: past
