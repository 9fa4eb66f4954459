"""`referral`: handing the most uncertain detections to an oracle."""

from pydantic import Field

from uqdet.params.section import OpenShare, Section, Share


class Referral(Section):
    min_score: Share = 0.1
    accept_score: Share = 0.5
    step: OpenShare = 0.05
    max_share: OpenShare = 0.5
    report_at: list[OpenShare] = Field(default=[0.05, 0.1])
