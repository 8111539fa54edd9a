"""Every way to train an adapter, and to make a model. A new one takes a file and a line here."""

from core.methods.task import Method, Pretraining
from core.methods.ugprompt import UGPROMPT

METHODS: dict[str, Method] = {
    "auto": UGPROMPT,
    "ugprompt": UGPROMPT,
}

PRETRAININGS: dict[str, Pretraining] = {}
