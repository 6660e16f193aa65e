"""fairseq plugins that train sequence models on what their output is for.

The Python interface is `mlcl_plugins.api`. Every other module is private. This file stays
empty of imports, so that commands which need no model load neither torch nor fairseq.
"""

__version__ = "0.4.0"
