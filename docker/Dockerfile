# One image for the control plane, the Worker hosts and Flower. Build it from the repository's root:
#   docker build --file docker/Dockerfile --tag opsee-foreman .
FROM node:22-bookworm-slim

RUN apt-get update \
 && apt-get install --yes --no-install-recommends \
        bubblewrap ca-certificates chromium curl fonts-dejavu-core git git-lfs make \
        openssh-client openssl python3 python3-venv tini \
 && rm -rf /var/lib/apt/lists/*

# Docker's default profile refuses the namespaces of Chromium's own sandbox.
RUN echo 'export CHROMIUM_FLAGS="$CHROMIUM_FLAGS --no-sandbox"' > /etc/chromium.d/container

# The versions that the tests run.
COPY tests/vendor-clis.txt /tmp/vendor-clis.txt
RUN npm install --global --no-audit --no-fund $(grep -v '^#' /tmp/vendor-clis.txt) \
 && npm cache clean --force

# Only `opsee` goes on PATH, so that no agent or Gate takes this Python for the project's.
RUN --mount=target=/src python3 -m venv /opt/opsee \
 && /opt/opsee/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src \
 && ln -s /opt/opsee/bin/opsee /usr/local/bin/opsee

COPY --chmod=755 docker/with-certificate /usr/local/bin/

RUN useradd --create-home --uid 10001 foreman \
 && install --directory --owner foreman --mode 700 /home/foreman/.opsee
USER foreman
WORKDIR /home/foreman
VOLUME /home/foreman/.opsee

ENTRYPOINT ["tini", "--"]
CMD ["opsee", "foreman", "up"]
