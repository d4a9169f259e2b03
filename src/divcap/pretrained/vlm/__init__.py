"""Vision-language models (VLMs): what divcap asks of one, and the back ends that answer."""

DEFAULT_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct@4cde9d208e19519c36917aa170fffc7e381aa0ad"
