from datetime import timedelta
from types import SimpleNamespace

from fleetshare.admission.registrar import Registrar
from fleetshare.kube import pki


def test_old_authorities_do_not_pile_up_though_no_leader_lasts_until_they_retire():
    made = [pki.new_authority(f"a{number}", timedelta(days=1)).certificate for number in range(8)]
    identity = SimpleNamespace(registration=SimpleNamespace(ours=True, authorities=[]))
    for term, authority in enumerate(made):
        registrar = Registrar(None, None, identity, None, term, is_agent=False)
        bundle = registrar._authorities(SimpleNamespace(authorities=authority))
        identity.registration.authorities = pki.split(bundle)
    assert identity.registration.authorities == made[:2:-1]
