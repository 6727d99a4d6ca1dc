FROM python:3.13-slim AS build
WORKDIR /source
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN python -m venv /opt/fleetshare \
    && /opt/fleetshare/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/fleetshare /opt/fleetshare
ENV PATH=/opt/fleetshare/bin:$PATH
USER 65532:65532
ENTRYPOINT ["fleetshare"]
CMD ["controller"]
