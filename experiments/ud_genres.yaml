# Seven English genres of Universal Dependencies, with a tag per token. Add --data.
shift: natural
orders: 5
rival_encoder: sentence-transformers/all-MiniLM-L6-v2
