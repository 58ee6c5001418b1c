FROM python:3.11.13-slim-bookworm AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY monitor monitor
COPY simulator simulator
ARG EXTRAS=""
RUN python -m venv /opt/monitor
RUN /opt/monitor/bin/pip install --quiet --no-cache-dir -c constraints.txt ".$EXTRAS"

FROM python:3.11.13-slim-bookworm
COPY --from=build /opt/monitor /opt/monitor
RUN useradd --uid 10001 --no-create-home monitor && install -d -o monitor /var/lib/sensor-monitor
USER 10001
ENV PATH=/opt/monitor/bin:$PATH \
    MONITOR_STATE=/var/lib/sensor-monitor/state \
    MONITOR_HTTP=0.0.0.0:8000 \
    NUMBA_CACHE_DIR=/var/lib/sensor-monitor/compiled
VOLUME /var/lib/sensor-monitor
EXPOSE 8000
HEALTHCHECK --interval=15s --start-period=3m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz', timeout=5)"]
ENTRYPOINT ["monitor"]
CMD ["run"]
