input:
  path: baskets.txt
output:
  path: release
report:
  exposure: false
sensitive:
  path: secrets.txt
min_count: 2
algorithm: hcrs
miner: bitset
