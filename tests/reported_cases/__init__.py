"""Reproducers for kinds of fault that users report against array compilers.

Oracle: case_X(lambda f: f). A product passes when case_X(decorator) returns equal
observations: values (NaN equals NaN), dtypes and shapes. case_may_refuse_X may instead
end in a clear error, but must never return something different.

Cases catch only the exception class that plain Python raises, so a compiler's own refusal
escapes from the case. Each case resets the state it uses and can be run repeatedly.
"""
