ARG BASE=python:3.13
FROM $BASE
# The public mode of the network is for HTTPS only.
RUN command -v node || { find /etc/apt -name '*.list' -o -name '*.sources' | xargs sed -i 's,http://,https://,' \
    && apt-get update && apt-get install --yes --no-install-recommends nodejs npm && rm -rf /var/lib/apt/lists/*; }
RUN PIP_BREAK_SYSTEM_PACKAGES=1 python3 -m pip install --no-cache-dir --root-user-action ignore \
    ipython matplotlib numpy openpyxl pandas pillow requests scikit-learn scipy seaborn sympy
# Or else each sandbox's first plot would list the fonts.
RUN HOME=/home/user python3 -c 'import matplotlib.pyplot'
