from propto import Model
from propto.data import open_source


def read(path, model="x ~ Normal(0, 1)"):
    """The model's columns, as the file gives them."""
    table = open_source(path, {}, Model(model).wanted).table
    frame = table.frame.to_native().lazy().collect()
    return {name: frame[column].to_list() for name, column in table.names.items()}
