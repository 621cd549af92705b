# From the repository's root: docker build -f deploy/Dockerfile -t rearm .
FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/rearm && /opt/rearm/bin/pip install --no-cache-dir "/source[aws,fast,registry]"

FROM python:3.13-slim
COPY --from=build /opt/rearm /opt/rearm
# numba reads a cache only from a folder that it can write to, and only for the processor that it
# was made for. So the folder is the user's, and the kernels are compiled for any processor.
ENV PATH=/opt/rearm/bin:$PATH \
    NUMBA_CACHE_DIR=/var/cache/rearm \
    NUMBA_CPU_NAME=generic
RUN useradd --uid 10001 --user-group --no-log-init --home-dir /var/lib/rearm rearm \
    && install -d -o rearm -g rearm /var/lib/rearm /var/cache/rearm
USER 10001:10001
WORKDIR /var/lib/rearm
# The demo takes events down the daemon's whole path, which compiles it.
RUN rearm demo --speed 10

# Beyond loopback, nothing can be changed over HTTP until REARM_TOKEN or the settings give a token.
ENV REARM_LISTEN=0.0.0.0:9788
VOLUME /var/lib/rearm
EXPOSE 9788
HEALTHCHECK --start-period=60s CMD ["python", "-c", \
    "import urllib.request; urllib.request.urlopen('http://127.0.0.1:9788/healthz', timeout=5)"]
ENTRYPOINT ["rearm"]
CMD ["run"]
