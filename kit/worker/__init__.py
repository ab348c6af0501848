"""All that runs inside a measured environment: the standard library only, Python 3.9 and later.

`boot.py` starts `fork_server.py`, whose forks run `serving.py`.
"""
