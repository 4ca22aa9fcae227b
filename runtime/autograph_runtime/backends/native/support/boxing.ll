; Converts between Python objects and records, as a layout directs. All of it needs the GIL.

@None = external global i8
@True = external global i8
@uint8 = external global i8
@PyArray_Type = external global i8

declare ptr @PyBool_FromLong(i64)
declare ptr @PyLong_FromLongLong(i64)
declare ptr @PyFloat_FromDouble(double)
declare ptr @PyComplex_FromDoubles(double, double)
declare i64 @PyLong_AsLongLongAndOverflow(ptr, ptr)
declare ptr @PyTuple_New(i64)
declare ptr @PyList_New(i64)
declare i32 @PyList_SetItem(ptr, i64, ptr)
declare ptr @PyObject_CallOneArg(ptr, ptr)
declare ptr @PyErr_NoMemory()
declare void @PyErr_Clear()
declare ptr @PyArray_Scalar(ptr, ptr, ptr)
declare ptr @PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @PyArray_SetBaseObject(ptr, ptr)
declare i8 @PyArray_EquivTypes(ptr, ptr)

define internal i1 @has_trait(ptr %layout, i64 %trait) alwaysinline {
  %traits = load i64, ptr %layout->traits
  %masked = and i64 %traits, %trait
  %has = icmp ne i64 %masked, 0
  ret i1 %has
}

define internal i64 @word(ptr %words, i64 %index) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %index
  %value = load i64, ptr %place
  ret i64 %value
}

define internal void @set_word(ptr %words, i64 %index, i64 %value) alwaysinline {
  %place = getelementptr i64, ptr %words, i64 %index
  store i64 %value, ptr %place
  ret void
}

define internal ptr @layout_at(ptr %layouts, i64 %index) alwaysinline {
  %place = getelementptr ptr, ptr %layouts, i64 %index
  %layout = load ptr, ptr %place
  ret ptr %layout
}

define internal ptr @record_after(ptr %record, ptr %layout) alwaysinline {
  %words = load i64, ptr %layout->words
  %next = getelementptr i64, ptr %record, i64 %words
  ret ptr %next
}

; Fills `objects` with the values that a site sends to Python. It gives how many it boxed, which is
; fewer than all if an error is set.
define internal i64 @box_all(ptr %site, ptr %records, ptr %objects) #1 {
entry:
  %count = load i64, ptr %site->sent_count
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ]
  %record = phi ptr [ %records, %entry ], [ %next, %visit ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %done, label %visit
visit:
  %layout = call ptr @layout_at(ptr %site->layouts, i64 %index)
  %object = call ptr @box(ptr %layout, ptr %record)
  %place = getelementptr ptr, ptr %objects, i64 %index
  store ptr %object, ptr %place
  %following = add i64 %index, 1
  %next = call ptr @record_after(ptr %record, ptr %layout)
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %done, label %test
done:
  ret i64 %index
}

; The tuple of those values, or null with an error set.
define internal ptr @box_tuple(ptr %site, ptr %records) #1 {
entry:
  %count = load i64, ptr %site->sent_count
  %tuple = call ptr @PyTuple_New(i64 %count)
  %no_tuple = icmp eq ptr %tuple, null
  br i1 %no_tuple, label %done, label %fill
fill:
  %boxed = call i64 @box_all(ptr %site, ptr %records, ptr %tuple->tuple_items)
  %is_complete = icmp eq i64 %boxed, %count
  br i1 %is_complete, label %done, label %fail
fail:
  call void @Py_DecRef(ptr %tuple)
  ret ptr null
done:
  ret ptr %tuple
}

; A new reference, or null with an error set.
define internal ptr @box(ptr %layout, ptr %record) #1 {
entry:
  %form = load i64, ptr %layout->form
  switch i64 %form, label %owned [ i64 $FORM_BOOL, label %bool
                                   i64 $FORM_INT, label %int
                                   i64 $FORM_FLOAT, label %float
                                   i64 $FORM_COMPLEX, label %complex
                                   i64 $FORM_SCALAR, label %scalar
                                   i64 $FORM_CONSTANT, label %constant ]
bool:
  %byte = load i8, ptr %record
  %truth = zext i8 %byte to i64
  %as_bool = call ptr @PyBool_FromLong(i64 %truth)
  ret ptr %as_bool
int:
  %integer = load i64, ptr %record
  %as_int = call ptr @PyLong_FromLongLong(i64 %integer)
  ret ptr %as_int
float:
  %number = load double, ptr %record
  %as_float = call ptr @PyFloat_FromDouble(double %number)
  ret ptr %as_float
complex:
  %real = load double, ptr %record
  %second = getelementptr double, ptr %record, i64 1
  %imag = load double, ptr %second
  %as_complex = call ptr @PyComplex_FromDoubles(double %real, double %imag)
  ret ptr %as_complex
scalar:
  %dtype = load ptr, ptr %layout->dtype
  %as_scalar = call ptr @PyArray_Scalar(ptr %record, ptr %dtype, ptr null)
  ret ptr %as_scalar
constant:
  %fixed = load ptr, ptr %layout->class
  call void @Py_IncRef(ptr %fixed)
  ret ptr %fixed
owned:
  %owner = load ptr, ptr %record->owner
  %object = load ptr, ptr %owner->object
  %kind = load i64, ptr %owner->kind
  %has_identity = call i1 @has_trait(ptr %layout, i64 $IS_IDENTITY)
  %has_object = icmp ne ptr %object, null
  %is_remembered = and i1 %has_identity, %has_object
  %is_undefined = icmp eq i64 %kind, $KIND_UNDEFINED
  %is_known = or i1 %is_remembered, %is_undefined
  br i1 %is_known, label %known, label %create
known:
  call void @Py_IncRef(ptr %object)
  ret ptr %object
create:
  %is_list = icmp eq i64 %form, $FORM_LIST
  %maker = select i1 %is_list, ptr @box_list, ptr @box_array
  %made = call ptr %maker(ptr %layout, ptr %record, ptr %owner)
  br i1 %has_identity, label %remember, label %done
remember:
  call void @Py_IncRef(ptr %made)
  store ptr %made, ptr %owner->object
  br label %done
done:
  ret ptr %made
}

define internal ptr @box_list(ptr %layout, ptr %record, ptr %owner) #1 {
entry:
  %element = load ptr, ptr %layout->element
  %length = load i64, ptr %owner->length
  %list = call ptr @PyList_New(i64 %length)
  %no_list = icmp eq ptr %list, null
  br i1 %no_list, label %done, label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ]
  %finished = icmp eq i64 %index, %length
  br i1 %finished, label %done, label %visit
visit:
  %item = call ptr @list_record(ptr %owner, i64 %index)
  %object = call ptr @box(ptr %element, ptr %item)
  call i32 @PyList_SetItem(ptr %list, i64 %index, ptr %object)
  %following = add i64 %index, 1
  %failed = icmp eq ptr %object, null
  br i1 %failed, label %fail, label %test
fail:
  call void @Py_DecRef(ptr %list)
  ret ptr null
done:
  ret ptr %list
}

; Fills in the words of an array's record that its type implies.
define internal void @complete_record(ptr %layout, ptr %record) #1 {
entry:
  %ndim = load i64, ptr %layout->ndim
  %itemsize = load i64, ptr %layout->itemsize
  %order = getelementptr i64, ptr %layout->axes, i64 %ndim
  %strides = getelementptr i64, ptr %record->sizes, i64 %ndim
  %is_contiguous = call i1 @has_trait(ptr %layout, i64 $IS_CONTIGUOUS)
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ]
  %step = phi i64 [ %itemsize, %entry ], [ %next_step, %visit ]
  %finished = icmp eq i64 %index, %ndim
  br i1 %finished, label %done, label %visit
visit:
  %axis = call i64 @word(ptr %order, i64 %index)
  %promised = call i64 @word(ptr %layout->axes, i64 %axis)
  %stored = call i64 @word(ptr %record->sizes, i64 %axis)
  %is_unknown = icmp slt i64 %promised, 0
  %size = select i1 %is_unknown, i64 %stored, i64 %promised
  call void @set_word(ptr %record->sizes, i64 %axis, i64 %size)
  %stored_stride = call i64 @word(ptr %strides, i64 %axis)
  %stride = select i1 %is_contiguous, i64 %step, i64 %stored_stride
  call void @set_word(ptr %strides, i64 %axis, i64 %stride)
  %next_step = mul i64 %step, %size
  %following = add i64 %index, 1
  br label %test
done:
  ret void
}

; An array takes over its buffer if it is the first object to need it. Otherwise it is a view.
define internal ptr @box_array(ptr %layout, ptr %record, ptr %owner) #1 {
entry:
  %items = load ptr, ptr %record->items
  %has_identity = call i1 @has_trait(ptr %layout, i64 $IS_IDENTITY)
  br i1 %has_identity, label %maybe_whole, label %view
maybe_whole:
  %data = load ptr, ptr %owner->data
  %is_unclaimed = icmp ne ptr %data, null
  br i1 %is_unclaimed, label %whole, label %view
whole:
  %array = call ptr @new_array(ptr %layout, ptr %record, ptr %items)
  call void @hand_over(ptr %array, ptr %owner->data)
  ret ptr %array
view:
  %root = call ptr @root_of(ptr %owner)
  %base = call ptr @base_of(ptr %root)
  %no_base = icmp eq ptr %base, null
  br i1 %no_base, label %fail, label %locate
locate:
  %kind = load i64, ptr %root->kind
  %is_copied = icmp eq i64 %kind, $KIND_STACK
  br i1 %is_copied, label %translate, label %create
translate:
  %start = getelementptr i8, ptr %root, i64 $STACK_OWNER_BYTES
  %start_address = ptrtoint ptr %start to i64
  %items_address = ptrtoint ptr %items to i64
  %offset = sub i64 %items_address, %start_address
  %copy = load ptr, ptr %base->array_data
  %translated = getelementptr i8, ptr %copy, i64 %offset
  br label %create
create:
  %first = phi ptr [ %items, %locate ], [ %translated, %translate ]
  %viewing = call ptr @new_array(ptr %layout, ptr %record, ptr %first)
  %no_view = icmp eq ptr %viewing, null
  br i1 %no_view, label %fail, label %attach
attach:
  call void @Py_IncRef(ptr %base)
  call i32 @PyArray_SetBaseObject(ptr %viewing, ptr %base)
  ret ptr %viewing
fail:
  ret ptr null
}

define internal ptr @new_array(ptr %layout, ptr %record, ptr %items) #1 {
  call void @complete_record(ptr %layout, ptr %record)
  %dtype = load ptr, ptr %layout->dtype
  %ndim = load i64, ptr %layout->ndim
  %rank = trunc i64 %ndim to i32
  %strides = getelementptr i64, ptr %record->sizes, i64 %ndim
  %is_promised = call i1 @has_trait(ptr %layout, i64 $IS_WRITEABLE)
  %stored = load i8, ptr %record->writeable
  %is_stored = icmp ne i8 %stored, 0
  %is_writeable = or i1 %is_promised, %is_stored
  %flags = select i1 %is_writeable, i32 1024, i32 0  ; NPY_ARRAY_WRITEABLE
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @PyArray_NewFromDescr(ptr @PyArray_Type, ptr %dtype, i32 %rank, ptr %record->sizes, ptr %strides, ptr %items, i32 %flags, ptr null)
  ret ptr %array
}

; Makes `array`, unless it is null, own the buffer that `place` points to, and clears `place`.
define internal void @hand_over(ptr %array, ptr %place) #1 {
entry:
  %failed = icmp eq ptr %array, null
  br i1 %failed, label %done, label %own
own:
  %flags = load i32, ptr %array->array_flags
  %owning = or i32 %flags, 4  ; NPY_ARRAY_OWNDATA
  store i32 %owning, ptr %array->array_flags
  %allocator = load ptr, ptr @allocator
  call void @Py_IncRef(ptr %allocator)
  store ptr %allocator, ptr %array->array_allocator
  store ptr null, ptr %place
  br label %done
done:
  ret void
}

; A borrowed object that keeps a root's memory alive, or null with an error set.
; Python never sees the stack, since a traceback can keep any array: it gets a copy instead.
define internal ptr @base_of(ptr %root) #1 {
entry:
  %object = load ptr, ptr %root->object
  %memory = load ptr, ptr %root->memory
  %has_object = icmp ne ptr %object, null
  %existing = select i1 %has_object, ptr %object, ptr %memory
  %exists = icmp ne ptr %existing, null
  br i1 %exists, label %known, label %create
known:
  ret ptr %existing
create:
  %kind = load i64, ptr %root->kind
  %is_copied = icmp eq i64 %kind, $KIND_STACK
  call void @Py_IncRef(ptr @uint8)
  br i1 %is_copied, label %copy, label %wrap
wrap:
  %data = load ptr, ptr %root->data
  %wrapper = call ptr @PyArray_NewFromDescr(ptr @PyArray_Type, ptr @uint8, i32 1, ptr %root->capacity, ptr null, ptr %data, i32 1024, ptr null)
  call void @hand_over(ptr %wrapper, ptr %root->data)
  store ptr %wrapper, ptr %root->memory
  ret ptr %wrapper
copy:
  %bytes = call ptr @PyArray_NewFromDescr(ptr @PyArray_Type, ptr @uint8, i32 1, ptr %root->capacity, ptr null, ptr null, i32 0, ptr null)
  %failed = icmp eq ptr %bytes, null
  br i1 %failed, label %done, label %fill
fill:
  %target = load ptr, ptr %bytes->array_data
  %source = getelementptr i8, ptr %root, i64 $STACK_OWNER_BYTES
  %capacity = load i64, ptr %root->capacity
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %capacity, i1 false)
  store ptr %bytes, ptr %root->memory
  br label %done
done:
  ret ptr %bytes
}

; Brings back what a kernel wrote to its copies of arrays on the stack.
define internal void @restore_stack(ptr %site, ptr %records) #1 {
entry:
  %count = load i64, ptr %site->sent_count
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %next ]
  %record = phi ptr [ %records, %entry ], [ %next_record, %next ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %done, label %visit
visit:
  %layout = call ptr @layout_at(ptr %site->layouts, i64 %index)
  %form = load i64, ptr %layout->form
  %is_array = icmp eq i64 %form, $FORM_ARRAY
  br i1 %is_array, label %array, label %next
array:
  %owner = load ptr, ptr %record->owner
  %kind = load i64, ptr %owner->kind
  %copy = load ptr, ptr %owner->memory
  %is_stack = icmp eq i64 %kind, $KIND_STACK
  %has_copy = icmp ne ptr %copy, null
  %is_copied = and i1 %is_stack, %has_copy
  br i1 %is_copied, label %restore, label %next
restore:
  %source = load ptr, ptr %copy->array_data
  %target = getelementptr i8, ptr %owner, i64 $STACK_OWNER_BYTES
  %capacity = load i64, ptr %owner->capacity
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %capacity, i1 false)
  call void @drop_objects(ptr %owner)
  br label %next
next:
  %following = add i64 %index, 1
  %next_record = call ptr @record_after(ptr %record, ptr %layout)
  br label %test
done:
  ret void
}
