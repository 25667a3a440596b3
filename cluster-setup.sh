#!/usr/bin/env bash
# Installs medsweep on a node, at the pinned versions, and puts it on the path. `ray up` runs this on every node.
set -euo pipefail
cd ~/.medsweep

[ -x venv/bin/python ] || python3 -m venv venv
venv/bin/python -m pip install --quiet --constraint source/constraints.txt --editable ./source 'ray[default]' boto3

cat > env <<'END'
export PATH="$HOME/.medsweep/venv/bin:$PATH" RAY_AUTH_MODE=token RAY_USAGE_STATS_ENABLED=0
export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor  # By default, a node with another patch release never joins.
if [ -f ~/.medsweep/head ]; then . ~/.medsweep/head; fi
END
grep -qsF .medsweep/env ~/.bashrc || echo '. ~/.medsweep/env' >> ~/.bashrc
