"""Random sequences of file steps, settings, kills and outside changes, over real volumes of each kind.

After every step, each content that existed must still exist, unless a step was told to overwrite it or to
delete it without proof. `python -m tests.files.sequences --help` runs as many as you like.
"""
