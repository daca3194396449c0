"""What a column's name, read in English, says about its values."""

import re

_PERSON = "customer|cust|client|user|member|applicant|borrower|patient|employee|person"
_CASE = f"{_PERSON}|account|acct|loan|application|contract|policy|phone|passport"
# These read a name as `words_of` gives it.
_OF_A_CASE = re.compile(
    rf"^(id|{_PERSON}|(first|last|full|sur|{_PERSON}) ?name)$|\b({_CASE}) ?(id|key|no|nr|num|number|ref)$"
    r"|\b(ssn|iban|msisdn|email)$"
)
_OF_AN_ID = re.compile(r"\b(id|uid|objectid|rowid|key|no|nr|number|ref|phone)$|^id\b|\bid (curr|prev)$")
_OF_A_QUANTITY = re.compile(
    r"\b(amount|amt|income|salary|balance|price|cost|revenue|sales|assets|value|limit|total|sum|count"
    r"|score|age|days|months|years|duration|tenure)\b"
)


def words_of(name: str) -> str:
    """A column's name in lower case, with spaces between its words: `customerID` is "customer id"."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()


def names_a_case(name: str) -> bool:
    """As `customer_id` does, but not `branch_id`."""
    return bool(_OF_A_CASE.search(words_of(name)))


def names_an_id(name: str) -> bool:
    """Of a case or of anything else."""
    return names_a_case(name) or bool(_OF_AN_ID.search(words_of(name)))


def names_a_quantity(name: str) -> bool:
    return bool(_OF_A_QUANTITY.search(words_of(name)))
