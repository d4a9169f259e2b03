"""The layouts that captions files come in. `data.annotations` chooses among them."""
