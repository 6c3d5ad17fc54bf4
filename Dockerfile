# orjson's wheels for Python 3.15 need glibc 2.39, which Debian 12 does not have.
FROM python:3.15.1-slim-trixie

WORKDIR /src
COPY pyproject.toml README.md deploy/constraints.txt ./
COPY service service
RUN pip install --no-cache-dir --constraint constraints.txt --build-constraint constraints.txt .

RUN useradd --uid 10001 --create-home --home-dir /data polyarm
USER 10001
# Without POLYARM_DATABASE_URL, the SQLite file is made here.
WORKDIR /data
VOLUME /data

# On this address the service refuses to start until it is given keys.
ENV POLYARM_HOST=0.0.0.0
EXPOSE 8000
CMD ["polyarm", "serve"]
