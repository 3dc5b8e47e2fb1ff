FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY stead stead
RUN python -m venv /opt/stead \
 && /opt/stead/bin/pip install --no-cache-dir --constraint constraints.txt '.[bedrock,vertex]'

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home stead && install -d -o stead /home/stead/.cache
COPY --from=build /opt/stead /opt/stead
ENV PATH=/opt/stead/bin:$PATH PYTHONUNBUFFERED=1
USER 10001
WORKDIR /home/stead
EXPOSE 8000 8001
CMD ["stead", "api", "--host", "0.0.0.0", "--port", "8000"]
