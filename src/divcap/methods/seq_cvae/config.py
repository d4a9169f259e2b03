"""Seq-CVAE has the settings that all sequential CVAEs share."""

from divcap.modules.config import LatentConfig, LatentLossConfig

Config = LatentConfig
LossConfig = LatentLossConfig
