"""Turns the user's mistakes that surface inside a Spark job into short errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from pyspark.errors import AnalysisException, IllegalArgumentException

from woe_spark.errors import DataError, SettingsError, WoeSparkError
from woe_spark.locations import for_people

from .sql_text import text_literal

_MARK = "woe_spark: "
_OUR_MESSAGE = re.compile(
    rf"(?:{_MARK}|woe_spark\.errors\.DataError: )(.+?)(?: SQLSTATE: \w+)?$", re.MULTILINE
)
_WORKER_PYTHON = re.compile(r"No module named '(?:woe_spark|numpy|pyarrow|pandas)'|PYTHON_VERSION_MISMATCH")
_BAD_ROWS = {
    r"\[(?:CAST_INVALID_INPUT|DIVIDE_BY_ZERO|CANNOT_PARSE_TIMESTAMP)\].*": (
        "Correct the filter, query or DataFrame that computes it, or use Spark's try_ functions there."
    ),
    r"'utf-8' codec can't decode.*": "A text column of the input is not UTF-8. Convert it, or exclude it.",
}
_DAMAGE = re.compile(
    r"Checksum error|could not verify page integrity|CANNOT_READ_FILE_FOOTER|not a Parquet file|Malformed ORC"
    r"|Could not read footer|can not read class org\.apache\.parquet|ParquetDecodingException"
    r"|FAILED_TO_UNCOMPRESS|could not (?:decompress|read) page|ZstdIOException|ZipException"
)
_GONE = re.compile(r"FILE_NOT_EXIST|FileNotFound(?:Exception|Error)")
_STREAM = "Queries with streaming sources must be executed with writeStream"
_FILE_BEING_READ = re.compile(
    r"(?:reading file|Exception: File|open local file|footer for file|ORC file|Checksum error):? "
    r"(?:\w+\{path=|')?((?:\w+:)?/.*?)(?:'?\. | does not exist|\.$|; | at \d+ exp)",
    re.MULTILINE,
)
NO_CONNECTOR = re.compile(r'No FileSystem for scheme:? "?\w+"?|Class [\w.]+FileSystem(?:\$Secure)? not found')

_DATABASE_ERROR = re.compile(r"\b[\w.]*(?:SQL\w*Exception|ClassNotFoundException|SQLServerException): (.+)")
_UNSUPPORTED_PAIRS = {
    r"sun\.misc\.Unsafe or java\.nio\.DirectByteBuffer": (
        "Spark 3.5 does not work on Java 21 or newer: point JAVA_HOME at Java 17, or use Spark 4."
    ),
    "getSubject is (?:not )?supported": "This Spark is older than its Java: point JAVA_HOME at Java 17.",
    r"INVALID_PARAMETER_VALUE\.CHARSET": (
        "Spark 4's own reader takes this input.encoding only with spark.sql.legacy.javaCharsets=true. "
        "Where that cannot be set, convert the file to UTF-8."
    ),
    "No module named 'distutils'": "Spark 3.5 on Python 3.12 or newer needs: pip install setuptools",
}


def reason_of(error: Exception | str) -> str:
    """Spark's message without its codes and its plan."""
    return re.sub(r"^\s*\[[\w.]+\] | SQLSTATE.*", "", str(error).strip().splitlines()[0])


def damaged_file(error: Exception) -> str:
    """The file that Spark could not read, as the subject of a sentence."""
    named = _FILE_BEING_READ.search(str(error))
    return f"The input's file {for_people(unquote(named[1]))}" if named else "A file of the input"


def failure(*parts: str) -> str:
    """SQL that fails the job with a one-line message, concatenated from the SQL expressions `parts`."""
    return f"raise_error(concat({text_literal(_MARK)}, {', '.join(parts)}))"


@contextmanager
def database_errors(section: str) -> Iterator[None]:
    """Gives a database's own words for what it refused, without the cause, which may hold a password."""
    try:
        with explained():
            yield
    except WoeSparkError:
        raise
    except Exception as error:
        # The innermost cause is the most exact. Spark 4 has it only in the trace.
        text = f"{error}\n{getattr(error, '_stackTrace', '')}"
        causes = _DATABASE_ERROR.findall(text)
        if not causes and not isinstance(error, AnalysisException | IllegalArgumentException):
            raise
        reason = reason_of(causes[-1] if causes else error).rstrip(".")
        remedy = f"Check [{section}]"
        if re.search("No suitable driver|ClassNotFoundException", text):
            remedy = (
                "Give Spark the driver's jar, with SPARK_DIST_CLASSPATH or --driver-class-path and --jars"
            )
        raise SettingsError(f"The {section} database cannot be used: {reason[:300]}. {remedy}.") from None


@contextmanager
def explained() -> Iterator[None]:
    """Wraps Spark actions, so that `failure` and a DataError raised in a task arrive as a DataError."""
    try:
        yield
    except WoeSparkError:
        raise
    except Exception as error:
        text = str(error)
        if ours := _OUR_MESSAGE.search(text):
            raise DataError(ours[1]) from None
        for pattern, sentence in _UNSUPPORTED_PAIRS.items():
            if re.search(pattern, text):
                raise SettingsError(sentence) from error
        if isinstance(error, ImportError) and "must be installed" in text:
            raise SettingsError(f"For this version of Spark, {reason_of(error)}") from None
        if _STREAM in text:
            raise DataError(
                "This job needs all the rows, and a streaming DataFrame has no end. Pass a batch one, as "
                "from spark.read or in foreachBatch. Only score and transform take a stream."
            ) from None
        if _DAMAGE.search(text):
            raise DataError(
                f"{damaged_file(error)} is damaged, or was replaced during the job. Restore it, or run again."
            ) from error
        if _GONE.search(text) and _FILE_BEING_READ.search(text):
            raise DataError(
                f"{damaged_file(error)} was deleted or replaced after it was listed. "
                "Read the input again once nothing is writing to it."
            ) from error
        if lacking := NO_CONNECTOR.search(text):
            raise SettingsError(
                f"Spark has no connector for this store ({lacking[0]}). Add one with spark.jars.packages: "
                "for S3 it is org.apache.hadoop:hadoop-aws, in the version of Spark's own hadoop-client jars."
            ) from error
        for pattern, remedy in _BAD_ROWS.items():
            if found := re.search(pattern, text):
                raise DataError(f"{reason_of(found[0]).split('. ')[0]}. {remedy}") from error
        if worker := _WORKER_PYTHON.search(text):
            raise SettingsError(
                f"Spark's Python workers cannot run woe_spark ({worker[0]}). Before starting Spark, set "
                "PYSPARK_PYTHON to an interpreter that has it, or ship the zip from scripts/package."
            ) from error
        raise
