"""Manifests of dynamic resource allocation, with the names that NVIDIA's driver uses."""

from fleetshare.kube.kinds import CLAIM_TEMPLATE, DEVICE_CLASS, RESOURCE_CLAIM, RESOURCE_SLICE

DRIVER, MIG = "gpu.nvidia.com", "mig.nvidia.com"
H100, A10 = ("NVIDIA H100 80GB HBM3", "80Gi"), ("NVIDIA A10", "24Gi")
OWN = f"device.attributes['{DRIVER}']"
LARGE = f"device.capacity['{DRIVER}'].memory.compareTo(quantity('80Gi')) >= 0"


def selectors(expressions):
    return [{"cel": {"expression": each}} for each in expressions]


def device_class(name=DRIVER, *expressions, **spec):
    usual = f"device.driver == '{DRIVER}' && {OWN}.type == '{name.partition('.')[0]}'"
    return DEVICE_CLASS.new(name, spec={"selectors": selectors(expressions or [usual]), **spec})


def device(name, kind="gpu", product=H100, uses=None, **attributes):
    """`uses` has what it consumes of each counter set."""
    texts = {"type": kind, "productName": product[0], "uuid": name, **attributes}
    made = {"name": name, "attributes": {key: {"string": text} for key, text in texts.items()}}
    made["attributes"]["cudaComputeCapability"] = {"version": "9.0.0"}
    consumed = [{"counterSet": of, "counters": counters(own)} for of, own in (uses or {}).items()]
    return (
        made
        | {"capacity": {"memory": {"value": product[1]}}}
        | ({"consumesCounters": consumed} if uses else {})
    )


def counters(amounts):
    return {name: {"value": str(amount)} for name, amount in amounts.items()}


def gpus(count, product=H100, first=0):
    return [device(f"gpu-{number}", product=product) for number in range(first, first + count)]


def static_mig(count, parent="elsewhere"):
    return [device(f"mig-{n}", "mig", profile="1g.10gb", parentUUID=parent) for n in range(count)]


def partitionable(card):
    """A GPU, and all its 1g and 3g slices. Return them, and their counter set."""
    cuts = [(f"{size}g", size, n) for size, count in ((1, 7), (3, 2)) for n in range(count)]
    parts = [
        device(f"{card}-{name}-{n}", "mig", uses={card: {"sm": size}}, profile=f"{name}.{10 * size}gb")
        for name, size, n in cuts
    ]
    return [device(card, uses={card: {"sm": 7}}), *parts], {"name": card, "counters": counters({"sm": 7})}


def resource_slice(node, devices, driver=DRIVER, name=None, generation=1, of=1, **spec):
    pool = {"name": node, "generation": generation, "resourceSliceCount": of}
    spec = {"driver": driver, "nodeName": node, "pool": pool, "devices": devices, **spec}
    return RESOURCE_SLICE.new(name or f"{node}-{driver}", spec=spec)


def ask(count=1, *expressions, of=DRIVER, **fields):
    """A count of 0 asks for all."""
    how_many = {"count": count} if count else {"allocationMode": "All"}
    return {"deviceClassName": of, "selectors": selectors(expressions), **how_many, **fields}


def spec_of(*requests):
    """A list stands for `firstAvailable`."""

    def one(request):
        if isinstance(request, list):
            return {"firstAvailable": [each | {"name": f"way-{n}"} for n, each in enumerate(request)]}
        return {"exactly": request}

    return {"devices": {"requests": [one(each) | {"name": f"r-{n}"} for n, each in enumerate(requests)]}}


def template(namespace, name, *requests):
    return CLAIM_TEMPLATE.new(name, namespace, spec={"spec": spec_of(*requests)})


def claim(namespace, name, *requests):
    return RESOURCE_CLAIM.new(name, namespace, spec=spec_of(*requests))


def from_template(name):
    return {"gpu": 0, "resourceClaims": [{"name": "c", "resourceClaimTemplateName": name}]}


def named(name):
    return {"gpu": 0, "resourceClaims": [{"name": "c", "resourceClaimName": name}]}
