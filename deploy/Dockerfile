# Build from the root of the checkout: docker build -f deploy/Dockerfile -t ichtriage .
FROM python:3.11-slim
COPY pyproject.toml README.md LICENSE /source/
COPY service /source/service
COPY migrations /source/migrations
COPY models /source/models
RUN pip install --no-cache-dir "/source[s3]" \
    && rm -r /source \
    && useradd --uid 10001 --no-create-home ichtriage \
    && install -d -o ichtriage -m 700 /data
USER 10001
ENV ICHTRIAGE_DATA_DIR=/data
VOLUME /data
EXPOSE 8000 11112
ENTRYPOINT ["ichtriage"]
CMD ["serve"]
