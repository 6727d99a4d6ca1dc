# From the top of the repository, on top of the image that its Dockerfile makes:
#   docker build -t fleetshare . && docker build -t helloworld examples/helloworld
FROM fleetshare
COPY . /addon/helloworld
ENV PYTHONPATH=/addon
ENTRYPOINT ["python", "-m", "helloworld"]
