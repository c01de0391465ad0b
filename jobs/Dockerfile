# The image for jobs/rayjob.yaml. From the top of the checkout: docker build -f jobs/Dockerfile -t YOUR_IMAGE .
FROM rayproject/ray:2.61.0-py312-cu130
WORKDIR /home/ray/gclr
COPY --chown=ray pyproject.toml constraints.txt README.md LICENSE ./
COPY --chown=ray gclr gclr
RUN pip install --no-cache-dir --constraint constraints.txt '.[vllm]'
COPY --chown=ray jobs jobs
