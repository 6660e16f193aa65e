"""Spare each of fairseq's commands a second or two, which it spends on copying its config.

omegaconf 2.0 copies the whole tree with each node that it copies. From 2.1 on, a copy keeps its
original's parent, and so it does here.
"""

import copy

from omegaconf import DictConfig, ListConfig
from omegaconf.nodes import ValueNode


def copy_node(node, memo):
    made = object.__new__(type(node))
    metadata = copy.copy(node._metadata)
    metadata.flags, metadata.resolver_cache = dict(metadata.flags), metadata.resolver_cache.copy()
    for name, value in vars(node).items():
        is_shared = name in ("_parent", "_metadata")
        vars(made)[name] = value if is_shared else copy.deepcopy(value, memo)
    vars(made)["_metadata"] = metadata
    if not isinstance(made, ValueNode):
        made._re_parent()
    return made


def install():
    for kind in (DictConfig, ListConfig, *ValueNode.__subclasses__()):
        kind.__deepcopy__ = copy_node
