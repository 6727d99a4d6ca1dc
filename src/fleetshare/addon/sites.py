"""The two places that an add-on's works go to: the managed cluster, and in hosted mode the hosting one."""

import re
from dataclasses import dataclass

from fleetshare.addon import names
from fleetshare.addon.context import Context
from fleetshare.addon.works import Work
from fleetshare.kube.kinds import Json


@dataclass(frozen=True)
class Site:
    context: Context
    namespace: str
    is_hosting: bool

    @property
    def condition(self) -> str:
        return "HostingManifestApplied" if self.is_hosting else "ManifestApplied"

    @property
    def hook_finalizer(self) -> str:
        return names.HOSTING_PRE_DELETE if self.is_hosting else names.PRE_DELETE

    @property
    def hook_name(self) -> str:
        return self._name("pre-delete")

    @property
    def hook(self) -> Work | None:
        return next((each for each in self._works if each.name == self.hook_name), None)

    @property
    def deployed(self) -> dict[int, Work]:
        """By number. Those that are being deleted are among them."""
        pattern = re.compile(rf"{re.escape(self._name('deploy'))}-(0|[1-9][0-9]*)")
        return {int(found[1]): each for each in self._works if (found := pattern.fullmatch(each.name))}

    def deploy_name(self, number: int) -> str:
        return f"{self._name('deploy')}-{number}"

    def metadata(self) -> Json:
        """An owner must be in the same namespace, so a hosting work has none."""
        cluster, addon = self.context.key
        if self.is_hosting:
            return {"labels": {names.ADDON_NAME: addon, names.ADDON_NAMESPACE: cluster}}
        return {
            "labels": {names.ADDON_NAME: addon},
            "ownerReferences": [self.context.hub.owner(self.context.addon)],
        }

    @property
    def _works(self) -> list[Work]:
        return [each for each in self.context.works if each.namespace == self.namespace]

    def _name(self, purpose: str) -> str:
        cluster, addon = self.context.key
        return f"addon-{addon}-{purpose}" + f"-hosting-{cluster}" * self.is_hosting


def is_hosted(work: Work) -> bool:
    """Whether it is a work that a manager has made on a hosting cluster."""
    cluster, addon = map(re.escape, work.addon)
    return (
        re.fullmatch(
            rf"addon-{addon}-(deploy-hosting-{cluster}-[0-9]+|pre-delete-hosting-{cluster})", work.name
        )
        is not None
    )
