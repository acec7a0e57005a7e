# The Free Spoken Digit Dataset as mel bands, where a domain is a speaker and the label a digit. Add --data.
shift: natural
orders: 5
