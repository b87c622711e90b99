# Two targets: `cpu`, the default, and `cuda`. Each runs the service, or with `greywatch-sensor` a sensor.
ARG BASE=python:3.14-slim-bookworm

FROM ${BASE} AS build
ENV PATH=/opt/greywatch/bin:$PATH NUMBA_CACHE_DIR=/var/cache/greywatch
RUN python -m venv /opt/greywatch
COPY . /src
RUN --mount=type=cache,target=/root/.cache/pip pip install "/src[postgres]"
# Compiles the sensor and the network now, and not at each container's first start. The code suits this processor model only.
RUN greywatch data generate browsing syn_scan --seconds 10 --connections 100 --out /tmp/warm.pcap \
    && greywatch detect /tmp/warm.pcap \
    && greywatch flows /tmp/warm.pcap --model kdd99 --format csv > /dev/null

# PyTorch's wheels bring the CUDA libraries, and NVIDIA's container runtime brings the driver.
FROM build AS build-cuda
RUN --mount=type=cache,target=/root/.cache/pip pip install "/src[gpu,postgres]"

FROM ${BASE} AS runtime
# A user other than root holds none of a container's capabilities, so `cap_add` alone lets it capture nothing.
# A file capability does, and this copy of setpriv hands it on to the sensor. No other file grants a privilege.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libcap2-bin libpcap0.8 \
    && rm -rf /var/lib/apt/lists/* \
    && find / -xdev -type f -perm /6000 -exec chmod a-s {} +
RUN cp /usr/bin/setpriv /usr/local/bin/setpriv-net-raw \
    && setcap cap_net_raw=p /usr/local/bin/setpriv-net-raw
# A new named volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/greywatch --shell /usr/sbin/nologin greywatch \
    && install -d -o greywatch -g greywatch /var/lib/greywatch /var/cache/greywatch \
        /run/greywatch/send /run/greywatch/read /run/greywatch/admin /run/greywatch/grafana
COPY --chmod=755 deploy/docker/greywatch-sensor deploy/docker/greywatch-secrets /usr/local/bin/
COPY --from=build --chown=10001:10001 /var/cache/greywatch /var/cache/greywatch
ENV PATH=/opt/greywatch/bin:$PATH NUMBA_CACHE_DIR=/var/cache/greywatch XDG_DATA_HOME=/var/lib \
    GREYWATCH_HOST=0.0.0.0
USER 10001:10001
WORKDIR /var/lib/greywatch
EXPOSE 8000
CMD ["greywatch", "serve"]

FROM runtime AS cuda
COPY --from=build-cuda /opt/greywatch /opt/greywatch
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM runtime AS cpu
COPY --from=build /opt/greywatch /opt/greywatch
