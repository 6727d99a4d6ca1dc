"""The custom resources. The CRDs, the checks of `plan` and the API reference are generated from them."""
