# From the project's root:
#   docker build -f launch/Dockerfile -t lockstep:0.1.0 .
#   docker build -f launch/Dockerfile -t lockstep:0.1.0-gpu --target gpu .
#   docker build -f launch/Dockerfile -t lockstep:0.1.0-runtime --target runtime .

FROM python:3.11-slim AS base
# HOME must be writable for whichever user the pod runs as.
ENV HOME=/tmp PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore PYTHONUNBUFFERED=1
ENTRYPOINT ["python", "-m", "app.main"]

FROM base AS gpu
# CUDA, cuDNN and NCCL come from pip. The driver comes from the node, and some clusters mount it here.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64 NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN --mount=type=bind,target=/src,rw cd /src && \
    pip install -c constraints.txt -c launch/constraints.txt ".[cuda,documents,formats,gcs,huggingface,ja-ko,mlflow,s3,serve]"
USER 1000:1000

# Without TensorFlow: it translates with CTranslate2 exports, and serves them.
FROM base AS runtime
RUN --mount=type=bind,target=/src,rw cd /src && pip install -c constraints.txt ./launch/runtime
USER 1000:1000

# The last stage is the default.
FROM base AS cpu
RUN --mount=type=bind,target=/src,rw cd /src && \
    pip install -c constraints.txt -c launch/constraints.txt ".[documents,formats,gcs,huggingface,ja-ko,mlflow,s3,serve]"
USER 1000:1000
