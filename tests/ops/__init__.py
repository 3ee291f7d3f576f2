"""A module for each built-in operation, which test_operations.py runs. It has:

- `random_problem(seed)`, which returns fields;
- `oracle(p, **inputs)`, which returns the outputs by name, in f64;
- `assert_close(p, got, expected)`, for one output;
- optionally `choose_inputs(p, library, generator)`, for those that values in [-1, 1) do not suit;
- optionally `check_typed_call(library, **fields)`.
"""
