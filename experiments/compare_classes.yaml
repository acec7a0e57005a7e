# Two classes at a time, such as the digits of FSDD or the activities of MotionSense, with default settings. Add --data.
shift: natural
scenario: class
steps: 60
