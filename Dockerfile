# Any base with Python 3.11 or later, and its venv module, will do.
ARG BASE_IMAGE=docker.io/library/python:3.11-slim

FROM ${BASE_IMAGE} AS build
# Add audio for a model of sounds, and train for the image to run `fewlabel train`.
ARG EXTRAS=postgres
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY fewlabel fewlabel
COPY learning learning
COPY models models
COPY service service
COPY store store
COPY training training
RUN python3 -m venv /opt/fewlabel \
    && /opt/fewlabel/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"

FROM ${BASE_IMAGE}
COPY --from=build /opt/fewlabel /opt/fewlabel
RUN useradd --uid 10001 --user-group --no-create-home fewlabel \
    && install -d -o fewlabel -g fewlabel /project
ENV PATH=/opt/fewlabel/bin:/usr/local/bin:/usr/bin:/bin \
    HOME=/tmp \
    FEWLABEL_PROJECT=/project \
    FEWLABEL_HOST=0.0.0.0 \
    FEWLABEL_PORT=3000
USER 10001
EXPOSE 3000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python3", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['FEWLABEL_PORT'])); c.request('GET', '/livez'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["fewlabel"]
CMD ["serve"]
