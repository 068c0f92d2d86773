"""Puts phone numbers in E.164 form and adds their region, with an ordinary library from PyPI."""

import logging
from dataclasses import dataclass
from typing import Annotated

import phonenumbers
from orefine_sdk import TEXT, Failure, Plan, Row, RowTransform, Setup, export


@dataclass
class Config:
    column: Annotated[str, "The column that holds phone numbers"]
    home: Annotated[str, "The region of numbers that have no country code. Default US"] = "US"


def start(config: Config, _setup: Setup) -> None:
    if config.home not in phonenumbers.SUPPORTED_REGIONS:
        raise Failure("`home` must be a region's two capital letters, such as GB")


class PhoneNumbers(RowTransform):
    def __init__(self, config: Config, table: Plan) -> None:
        self.home = config.home
        self.phone = table.rewrite(config.column, TEXT)
        table.converts(self.phone)
        self.region = table.add(f"{self.phone.name}_REGION", TEXT)

    def row(self, row: Row) -> None:
        row.map(self.phone, self.normalise)
        row.derive(self.phone, self.region, self.region_of)

    def normalise(self, text: str) -> str:
        if number := self.parse(text):
            return phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.E164)
        logging.getLogger(__name__).info("a value of %s is no phone number, and is left as it is", self.phone.name)
        return text

    def region_of(self, text: str) -> str | None:
        number = self.parse(text)
        return phonenumbers.region_code_for_number(number) if number else None

    def parse(self, text: str) -> phonenumbers.PhoneNumber | None:
        try:
            number = phonenumbers.parse(text, self.home)
        except phonenumbers.NumberParseException:
            return None
        return number if phonenumbers.is_valid_number(number) else None


export(Config, rows=PhoneNumbers, start=start, deterministic=True)
