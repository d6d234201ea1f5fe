from .errors import InputError as InputError
from .errors import OutputError as OutputError
from .errors import UnstillError as UnstillError
from .errors import UsageError as UsageError
