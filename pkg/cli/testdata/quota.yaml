- borrowed: "0"
  message: "the min of \e[2J is -1, and must not be negative, so the pods that ask
    for it are held"
  name: team
  namespace: broken
  pending: "0"
  resource: "\e[2J"
  state: Invalid
  used: "0"
  waiting: 0
- borrowed: "0"
  max: "8"
  message: the min of nvidia.com/gpu is 9, which is above its max of 8, so the pods
    that ask for it are held
  min: "9"
  name: team
  namespace: broken
  pending: "0"
  resource: nvidia.com/gpu
  state: Invalid
  used: "0"
  waiting: 0
- message: it names no resource in min or max
  name: team
  namespace: empty
  state: NotEnforced
  waiting: 0
- borrowed: "0"
  min: "8"
  name: team
  namespace: speech
  pending: "0"
  resource: nvidia.com/gpu
  state: Enforced
  used: "4"
  waiting: 0
- borrowed: "0"
  message: it has no status.used; does a scheduler run with a profile that enables
    CapacityScheduling?
  min: "1"
  name: team
  namespace: unseen
  pending: "0"
  resource: nvidia.com/gpu
  state: NotEnforced
  used: "0"
  waiting: 0
- borrowed: "2"
  max: 1500m
  name: team
  namespace: vision
  pending: "3"
  resource: cpu
  state: Enforced
  used: "2"
  waiting: 2
- borrowed: "4"
  max: "24"
  min: "8"
  name: team
  namespace: vision
  pending: "16"
  resource: nvidia.com/gpu
  state: Enforced
  used: "12"
  waiting: 1
- message: a namespace has one ElasticQuota, and the older team applies
  name: second
  namespace: vision
  state: Ignored
  waiting: 0
