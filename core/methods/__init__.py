"""Every way to train an adapter, and to make a model. A new one takes a file and a line here."""

from core.methods.all_in_one import ALL_IN_ONE
from core.methods.auto.method import AUTO
from core.methods.gpf import GPF, GPF_PLUS
from core.methods.gppt import GPPT
from core.methods.graphprompt import GRAPHPROMPT, GRAPHPROMPT_PLUS
from core.methods.head_tuning import HEAD_TUNING
from core.methods.link_prediction import LINK_PREDICTION
from core.methods.pretrain import PRETRAIN
from core.methods.task import Method, Pretraining
from core.methods.ugprompt import UGPROMPT

METHODS: dict[str, Method] = {
    "auto": AUTO,
    "ugprompt": UGPROMPT,
    "gpf": GPF,
    "gpf_plus": GPF_PLUS,
    "all_in_one": ALL_IN_ONE,
    "graphprompt": GRAPHPROMPT,
    "graphprompt_plus": GRAPHPROMPT_PLUS,
    "gppt": GPPT,
    "head_tuning": HEAD_TUNING,
    "link_prediction": LINK_PREDICTION,
}

PRETRAININGS: dict[str, Pretraining] = {"pretrain": PRETRAIN}
