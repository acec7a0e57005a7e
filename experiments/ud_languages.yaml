# Ten languages of Universal Dependencies, several closely related, with a tag per token. Add --data.
shift: natural
orders: 5
rival_encoder: sentence-transformers/all-MiniLM-L6-v2
