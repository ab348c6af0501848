"""Each folder is a feature that can be removed. The core never imports one: `kit/api.py` names them."""
