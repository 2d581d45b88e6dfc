# One image for every service. Build it from the repository's root: docker build -f deploy/Dockerfile -t sleepstream:0.3.0 .
FROM python:3.11-bookworm AS build
WORKDIR /source
# The CPU build of PyTorch is a tenth of the size. Where its index is out of reach, leave this empty to get PyPI's.
ARG TORCH_BACKEND=cpu
ENV UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1 VIRTUAL_ENV=/opt/sleepstream
COPY pyproject.toml requirements.lock ./
# The dependencies have a layer of their own, which a change to the code leaves alone.
RUN pip install --no-cache-dir --constraint requirements.lock uv \
    && uv venv "$VIRTUAL_ENV" \
    && uv pip install --constraint requirements.lock --requirements pyproject.toml ${TORCH_BACKEND:+--torch-backend $TORCH_BACKEND} \
        --extra diary --extra scoring --extra dropout --extra gateway --extra recorder --extra notifier
COPY . .
RUN uv pip install --no-deps .

FROM python:3.11-slim-bookworm
# LightGBM links against the system's OpenMP.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 sleepstream \
    && useradd --uid 10001 --gid 10001 --create-home --home-dir /var/lib/sleepstream sleepstream
COPY --from=build /opt/sleepstream /opt/sleepstream
# One thread each: the numerical libraries count the host's cores, not the container's share. Scale with replicas.
ENV PATH=/opt/sleepstream/bin:$PATH \
    HOME=/var/lib/sleepstream \
    OMP_NUM_THREADS=1 \
    SLEEPSTREAM_HOME=/var/lib/sleepstream \
    SLEEPSTREAM_HOST=0.0.0.0 \
    SLEEPSTREAM_PORT=8000
USER 10001:10001
WORKDIR /var/lib/sleepstream
EXPOSE 8000
ENTRYPOINT ["sleepstream"]
CMD ["--help"]
