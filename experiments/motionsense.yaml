# MotionSense: a phone's motion sensors, where a domain is a person and the label an activity. Add --data.
shift: natural
orders: 5
# People who sit or stand still are hard to tell apart, so the moving activities are also scored alone.
subset: [walking, jogging, upstairs, downstairs]
