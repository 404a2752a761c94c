# HTK's licence forbids passing it on, so never publish or share this image.
# HTK 3.4.1 builds itself as 32-bit x86; `make docker` asks for the matching platform.
ARG BASE=python:3.11.11-slim-bookworm

FROM ${BASE} AS htk
RUN apt-get update \
 && apt-get install --yes --no-install-recommends gcc gcc-multilib libx11-dev make \
 && rm -rf /var/lib/apt/lists/*
# Your own download from Cambridge. ADD unpacks it into /build/htk.
ADD docker/HTK-3.4.1.tar.gz /build/
WORKDIR /build/htk
# Neither the label editor nor the language-model tools are used. -fcommon was GCC's default in HTK's day.
# CFLAGS replace configure's own -O2, without which the tools are 2.5 times slower.
RUN mkdir -p /opt/htk/bin \
 && ./configure --prefix=/opt/htk --without-x --disable-hslab --disable-hlmtools CFLAGS="-O2 -fcommon" \
 && make all \
 && make install

FROM ${BASE}
RUN apt-get update \
 && apt-get install --yes --no-install-recommends libc6-i386 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=htk /opt/htk/bin /opt/htk/bin
COPY pyproject.toml requirements.lock README.md LICENSE /src/
COPY htkwrap /src/htkwrap
COPY recipes /src/recipes
COPY templates /src/templates
RUN pip install --no-cache-dir --constraint /src/requirements.lock /src && rm -rf /src
# The caller's user has no home here, so compiled kernels and fonts are kept in the mounted cache.
ENV HTK_BIN=/opt/htk/bin HTKWRAP_DATA=/data HTKWRAP_CACHE=/cache HOME=/cache
WORKDIR /work
ENTRYPOINT ["htkwrap"]
RUN HOME=/tmp HTKWRAP_CACHE=/tmp/cache htkwrap doctor && rm -rf /tmp/cache
