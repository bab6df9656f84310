"""The control plane's processes: beat, the tick worker and the API."""
