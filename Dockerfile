# Builds for x86-64 or aarch64, and runs on any CPU of that architecture. See docs/install.md.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS python
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl python3 tini tzdata \
    && rm -rf /var/lib/apt/lists/*

FROM python AS builder
RUN apt-get update && apt-get install -y --no-install-recommends g++ python3-dev python3-venv
RUN python3 -m venv /opt/crossfind
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
# The dependencies come first, so that a change to the code does not download them again.
COPY pyproject.toml constraints.txt ./
RUN python3 -c 'import tomllib; print(*tomllib.load(open("pyproject.toml", "rb"))["project"]["dependencies"], sep="\n")' >requirements.txt \
    && /opt/crossfind/bin/pip install -c constraints.txt -r requirements.txt
COPY . .
# Extras from pyproject.toml, with commas between them, such as grpc.
ARG EXTRAS=""
# The clone's files keep their modes in the wheel, and a strict umask would hide them from the image's user.
RUN chmod -R a+rX . && /opt/crossfind/bin/pip install -c constraints.txt ".${EXTRAS:+[$EXTRAS]}"

FROM python AS server
# OCR's other scripts. The languages are those of app/models/ocr/tesseract.py.
RUN apt-get update \
    && apt-get install -y --no-install-recommends tesseract-ocr \
        tesseract-ocr-rus tesseract-ocr-ukr tesseract-ocr-bul tesseract-ocr-srp tesseract-ocr-bel tesseract-ocr-mkd tesseract-ocr-kaz \
        tesseract-ocr-ara tesseract-ocr-fas tesseract-ocr-urd tesseract-ocr-heb tesseract-ocr-kor tesseract-ocr-tha \
        tesseract-ocr-hin tesseract-ocr-mar tesseract-ocr-nep tesseract-ocr-ell tesseract-ocr-vie \
    && rm -rf /var/lib/apt/lists/*
COPY --from=builder /opt/crossfind /opt/crossfind
# A new volume takes the mode of the folder that it covers, so any user id can write to it.
RUN install -d -m 1777 /data /models
ENV PATH=/opt/crossfind/bin:$PATH LANG=C.UTF-8 \
    CROSSFIND_HOST=0.0.0.0 CROSSFIND_PORT=8010 CROSSFIND_DATA=/data XDG_CACHE_HOME=/models
VOLUME ["/data", "/models"]
USER 1000:1000
EXPOSE 8010
# A first start downloads the model. The server's certificate, if it has one, is not for this address.
HEALTHCHECK --interval=30s --timeout=10s --start-period=1h \
    CMD curl -fsS --insecure --noproxy '*' -o /dev/null "http${CROSSFIND_TLS_CERT:+s}://127.0.0.1:$CROSSFIND_PORT/health"
# tini passes SIGTERM to the server alone, and reaps the processes that a killed reader leaves behind.
ENTRYPOINT ["tini", "-s", "--", "crossfind"]
CMD ["serve"]

FROM builder AS card-builder
ARG AXENGINE=https://github.com/AXERA-TECH/pyaxengine/releases/download/0.1.3.rc3/axengine-0.1.3-py3-none-any.whl
RUN /opt/crossfind/bin/pip install -c constraints.txt --no-deps --target /axengine "$AXENGINE" \
    && /opt/crossfind/bin/pip install -c constraints.txt --target /axengine cffi \
    && cc -shared -x c /dev/null -Wl,-soname,libaxcl_rt.so -o /libaxcl_rt.so

# The card's variant: --target card. The driver's libraries must match the kernel's modules, so the host mounts its own.
FROM server AS card
USER 0
COPY --from=card-builder /axengine /opt/axengine
# axengine looks for the driver in ldconfig's cache, which the image's user cannot write. An empty library puts the name there.
COPY --from=card-builder /libaxcl_rt.so /usr/lib/axcl/
RUN ldconfig /usr/lib/axcl && rm /usr/lib/axcl/libaxcl_rt.so
ENV PYTHONPATH=/opt/axengine LD_LIBRARY_PATH=/usr/lib/axcl CROSSFIND_DEVICE=axcl
USER 1000:1000

# The last stage is what a build with no --target makes.
FROM server
