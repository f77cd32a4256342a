# From the repository's root: docker build -f deploy/Dockerfile -t fabc-dask .
FROM python:3.14-slim

COPY pyproject.toml README.md /src/
COPY fabc_dask /src/fabc_dask
RUN pip install --no-cache-dir "/src[s3]"
COPY deploy/dask.yaml /etc/dask/fabc.yaml

# Only /tmp need be writable, whoever the user is. Numba's code is specific to a processor, so each
# container compiles its own.
ENV HOME=/tmp NUMBA_CACHE_DIR=/tmp/numba
RUN useradd --uid 10001 --no-create-home --home-dir /tmp fabc
USER 10001:10001
WORKDIR /tmp
CMD ["fabc", "--help"]
