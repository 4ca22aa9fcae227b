; Checks Python objects against layouts and fills in their records. All of it needs the GIL.
; The result is 0, or the misfits found. No error is set.

define internal ptr @received_layouts(ptr %site) alwaysinline {
  %sent = load i64, ptr %site->sent_count
  %layouts = getelementptr ptr, ptr %site->layouts, i64 %sent
  ret ptr %layouts
}

define internal i64 @unbox_all(ptr %call, ptr %site, ptr %objects, i64 %given, ptr %records) #1 {
entry:
  %count = load i64, ptr %site->received_count
  %layouts = call ptr @received_layouts(ptr %site)
  %is_complete = icmp eq i64 %count, %given
  br i1 %is_complete, label %test, label %wrong
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ]
  %record = phi ptr [ %records, %entry ], [ %next, %visit ]
  %misfits = phi i64 [ 0, %entry ], [ %more_misfits, %visit ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %done, label %visit
visit:
  %layout = call ptr @layout_at(ptr %layouts, i64 %index)
  %place = getelementptr ptr, ptr %objects, i64 %index
  %object = load ptr, ptr %place
  %misfit = call i64 @unbox(ptr %call, ptr %layout, ptr %object, ptr %record)
  %more_misfits = or i64 %misfits, %misfit
  %following = add i64 %index, 1
  %next = call ptr @record_after(ptr %record, ptr %layout)
  %is_wrong = icmp eq i64 %misfit, $BAD_TYPE
  br i1 %is_wrong, label %wrong, label %test
wrong:
  ret i64 $BAD_TYPE
done:
  ret i64 %misfits
}

define internal i64 @unbox(ptr %call, ptr %layout, ptr %object, ptr %record) #1 {
entry:
  %overflow = alloca i32
  %expected = load ptr, ptr %layout->class
  %actual = load ptr, ptr %object->ob_type
  %is_exact = icmp eq ptr %expected, %actual
  br i1 %is_exact, label %choose, label %other
other:
  %is_any = icmp eq ptr %expected, null
  br i1 %is_any, label %choose, label %maybe_ask
maybe_ask:
  %test = load ptr, ptr %layout->test
  %can_ask = icmp ne ptr %test, null
  br i1 %can_ask, label %ask, label %wrong
ask:
  %answer = call ptr @PyObject_CallOneArg(ptr %test, ptr %object)
  call void @Py_DecRef(ptr %answer)
  call void @PyErr_Clear()
  %is_accepted = icmp eq ptr %answer, @True
  br i1 %is_accepted, label %choose, label %wrong
wrong:
  ret i64 $BAD_TYPE
choose:
  %form = load i64, ptr %layout->form
  %is_array = icmp eq i64 %form, $FORM_ARRAY
  br i1 %is_array, label %array, label %single
single:
  switch i64 %form, label %inline [ i64 $FORM_BOOL, label %bool
                                    i64 $FORM_INT, label %int
                                    i64 $FORM_OBJECT, label %own ]
bool:
  %is_true = icmp eq ptr %object, @True
  %byte = zext i1 %is_true to i8
  store i8 %byte, ptr %record
  ret i64 0
int:
  %integer = call i64 @PyLong_AsLongLongAndOverflow(ptr %object, ptr %overflow)
  store i64 %integer, ptr %record
  %sign = load i32, ptr %overflow
  %fits = icmp eq i32 %sign, 0
  %int_misfit = select i1 %fits, i64 0, i64 $BAD_VALUE
  ret i64 %int_misfit
inline:
  ; Floats, complex numbers and NumPy scalars all hold their value right after the object's head.
  %itemsize = load i64, ptr %layout->itemsize
  call void @llvm.memcpy.p0.p0.i64(ptr %record, ptr %object->scalar_value, i64 %itemsize, i1 false)
  ret i64 0
array:
  %misfit = call i64 @unbox_array(ptr %layout, ptr %object, ptr %record)
  %is_fit = icmp eq i64 %misfit, 0
  br i1 %is_fit, label %own, label %unfit
unfit:
  ret i64 %misfit
own:
  %owner = call ptr @new_owner(ptr %call, i64 $KIND_BUFFER)
  %failed = icmp eq ptr %owner, null
  br i1 %failed, label %no_memory, label %keep
keep:
  call void @Py_IncRef(ptr %object)
  store ptr %object, ptr %owner->object
  store ptr %owner, ptr %record->owner
  ret i64 0
no_memory:
  ret i64 $BAD_MEMORY
}

; Axes of size 1 may have any stride, and so may all the axes of an empty array.
define internal i64 @unbox_array(ptr %layout, ptr %array, ptr %record) #1 {
entry:
  %ndim = load i64, ptr %layout->ndim
  %rank = load i32, ptr %array->array_ndim
  %actual_ndim = zext i32 %rank to i64
  %has_rank = icmp eq i64 %ndim, %actual_ndim
  br i1 %has_rank, label %compare, label %wrong
compare:
  %dtype = load ptr, ptr %layout->dtype
  %actual_dtype = load ptr, ptr %array->array_dtype
  %is_same = icmp eq ptr %dtype, %actual_dtype
  br i1 %is_same, label %start, label %compare_slowly
compare_slowly:
  %equivalence = call i8 @PyArray_EquivTypes(ptr %dtype, ptr %actual_dtype)
  %is_equivalent = icmp ne i8 %equivalence, 0
  br i1 %is_equivalent, label %start, label %wrong
start:
  %itemsize = load i64, ptr %layout->itemsize
  %shape = load ptr, ptr %array->array_shape
  %strides = load ptr, ptr %array->array_strides
  %order = getelementptr i64, ptr %layout->axes, i64 %ndim
  %stored_strides = getelementptr i64, ptr %record->sizes, i64 %ndim
  br label %test
test:
  %index = phi i64 [ 0, %start ], [ %following, %visit ]
  %step = phi i64 [ %itemsize, %start ], [ %next_step, %visit ]
  %previous = phi i64 [ -1, %start ], [ %next_previous, %visit ]
  %broken = phi i64 [ 0, %start ], [ %more_broken, %visit ]
  %finished = icmp eq i64 %index, %ndim
  br i1 %finished, label %judge, label %visit
visit:
  %axis = call i64 @word(ptr %order, i64 %index)
  %size = call i64 @word(ptr %shape, i64 %axis)
  %stride = call i64 @word(ptr %strides, i64 %axis)
  call void @set_word(ptr %record->sizes, i64 %axis, i64 %size)
  call void @set_word(ptr %stored_strides, i64 %axis, i64 %stride)
  %is_long = icmp sgt i64 %size, 1
  %distance = call i64 @llvm.abs.i64(i64 %stride, i1 false)
  %has_gap = icmp ne i64 %stride, %step
  %is_not_longer = icmp sle i64 %distance, %previous
  %follows_repeat = icmp eq i64 %previous, 0
  %is_unordered = or i1 %is_not_longer, %follows_repeat
  %gap = select i1 %has_gap, i64 $IS_CONTIGUOUS, i64 0
  %disorder = select i1 %is_unordered, i64 $IS_ORDERED, i64 0
  %flaws = or i64 %gap, %disorder
  %counted_flaws = select i1 %is_long, i64 %flaws, i64 0
  %more_broken = or i64 %broken, %counted_flaws
  %next_previous = select i1 %is_long, i64 %distance, i64 %previous
  %next_step = mul i64 %step, %size
  %following = add i64 %index, 1
  %promised = call i64 @word(ptr %layout->axes, i64 %axis)
  %is_unknown = icmp slt i64 %promised, 0
  %is_as_promised = icmp eq i64 %promised, %size
  %has_size = or i1 %is_unknown, %is_as_promised
  br i1 %has_size, label %test, label %wrong
judge:
  %data = load ptr, ptr %array->array_data
  store ptr %data, ptr %record->items
  %flags = load i32, ptr %array->array_flags
  %writeable_flag = and i32 %flags, 1024  ; NPY_ARRAY_WRITEABLE
  %is_writeable = icmp ne i32 %writeable_flag, 0
  %writeable = zext i1 %is_writeable to i8
  store i8 %writeable, ptr %record->writeable
  %is_empty = icmp eq i64 %step, 0
  %layout_flaws = select i1 %is_empty, i64 0, i64 %broken
  %read_only = select i1 %is_writeable, i64 0, i64 $IS_WRITEABLE
  %lacking = or i64 %layout_flaws, %read_only
  %breaks_promise = call i1 @has_trait(ptr %layout, i64 %lacking)
  br i1 %breaks_promise, label %wrong, label %done
done:
  %aligned_flag = and i32 %flags, 256  ; NPY_ARRAY_ALIGNED
  %is_aligned = icmp ne i32 %aligned_flag, 0
  %misfit = select i1 %is_aligned, i64 0, i64 $BAD_VALUE
  ret i64 %misfit
wrong:
  ret i64 $BAD_TYPE
}

; Sums (size - 1) * |stride| over the axes other than `skipped` whose strides are in a range.
define internal i64 @reach(ptr %layout, ptr %record, i64 %low, i64 %high, i64 %skipped) #1 {
entry:
  %ndim = load i64, ptr %layout->ndim
  %strides = getelementptr i64, ptr %record->sizes, i64 %ndim
  br label %test
test:
  %axis = phi i64 [ 0, %entry ], [ %following, %visit ]
  %total = phi i64 [ 0, %entry ], [ %more, %visit ]
  %finished = icmp eq i64 %axis, %ndim
  br i1 %finished, label %done, label %visit
visit:
  %size = call i64 @word(ptr %record->sizes, i64 %axis)
  %stride = call i64 @word(ptr %strides, i64 %axis)
  %steps = call i64 @llvm.usub.sat.i64(i64 %size, i64 1)
  %distance = call i64 @llvm.abs.i64(i64 %stride, i1 false)
  %span = mul i64 %steps, %distance
  %is_above = icmp sge i64 %stride, %low
  %is_below = icmp sle i64 %stride, %high
  %is_other = icmp ne i64 %axis, %skipped
  %is_within = and i1 %is_above, %is_below
  %counts = and i1 %is_within, %is_other
  %added = select i1 %counts, i64 %span, i64 0
  %more = add i64 %total, %added
  %following = add i64 %axis, 1
  br label %test
done:
  ret i64 %total
}

; Whether the first array starts below the end of the second.
define internal i1 @starts_below_end(ptr %layout, ptr %record, ptr %other, ptr %other_record) #1 {
  %first = load i64, ptr %record->items
  %back = call i64 @reach(ptr %layout, ptr %record, i64 -$IMMORTAL, i64 0, i64 -1)
  %start = sub i64 %first, %back
  %other_first = load i64, ptr %other_record->items
  %ahead = call i64 @reach(ptr %other, ptr %other_record, i64 0, i64 $IMMORTAL, i64 -1)
  %itemsize = load i64, ptr %other->itemsize
  %last = add i64 %other_first, %ahead
  %end = add i64 %last, %itemsize
  %is_below = icmp ult i64 %start, %end
  ret i1 %is_below
}

; No two items meet if each axis steps past all that the axes with shorter strides span.
define internal i1 @may_overlap_itself(ptr %layout, ptr %record) #1 {
entry:
  %ndim = load i64, ptr %layout->ndim
  %itemsize = load i64, ptr %layout->itemsize
  %strides = getelementptr i64, ptr %record->sizes, i64 %ndim
  %is_contiguous = call i1 @has_trait(ptr %layout, i64 $IS_CONTIGUOUS)
  br i1 %is_contiguous, label %no, label %test
test:
  %axis = phi i64 [ 0, %entry ], [ %following, %visit ]
  %finished = icmp eq i64 %axis, %ndim
  br i1 %finished, label %no, label %visit
visit:
  %size = call i64 @word(ptr %record->sizes, i64 %axis)
  %stride = call i64 @word(ptr %strides, i64 %axis)
  %distance = call i64 @llvm.abs.i64(i64 %stride, i1 false)
  %negated = sub i64 0, %distance
  %inner = call i64 @reach(ptr %layout, ptr %record, i64 %negated, i64 %distance, i64 %axis)
  %spanned = add i64 %inner, %itemsize
  %is_short = icmp slt i64 %distance, %spanned
  %is_long = icmp sgt i64 %size, 1
  %meets = and i1 %is_short, %is_long
  %following = add i64 %axis, 1
  br i1 %meets, label %yes, label %test
yes:
  ret i1 true
no:
  ret i1 false
}

; Whether an exclusive input may overlap itself or, by its bounds, any other array input.
define internal i1 @may_overlap_any(ptr %site, ptr %records, ptr %layout, ptr %record) #1 {
entry:
  %count = load i64, ptr %site->received_count
  %layouts = call ptr @received_layouts(ptr %site)
  %meets_itself = call i1 @may_overlap_itself(ptr %layout, ptr %record)
  br i1 %meets_itself, label %yes, label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ], [ %following, %compare ]
  %other_record = phi ptr [ %records, %entry ], [ %next, %visit ], [ %next, %compare ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %no, label %visit
visit:
  %other = call ptr @layout_at(ptr %layouts, i64 %index)
  %following = add i64 %index, 1
  %next = call ptr @record_after(ptr %other_record, ptr %other)
  %form = load i64, ptr %other->form
  %is_array = icmp eq i64 %form, $FORM_ARRAY
  %is_other = icmp ne ptr %record, %other_record
  %matters = and i1 %is_array, %is_other
  br i1 %matters, label %compare, label %test
compare:
  %one_way = call i1 @starts_below_end(ptr %layout, ptr %record, ptr %other, ptr %other_record)
  %other_way = call i1 @starts_below_end(ptr %other, ptr %other_record, ptr %layout, ptr %record)
  %meets = and i1 %one_way, %other_way
  br i1 %meets, label %yes, label %test
yes:
  ret i1 true
no:
  ret i1 false
}

define internal i1 @inputs_may_overlap(ptr %site, ptr %records) #1 {
entry:
  %count = load i64, ptr %site->received_count
  %layouts = call ptr @received_layouts(ptr %site)
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ], [ %following, %compare ]
  %record = phi ptr [ %records, %entry ], [ %next, %visit ], [ %next, %compare ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %no, label %visit
visit:
  %layout = call ptr @layout_at(ptr %layouts, i64 %index)
  %following = add i64 %index, 1
  %next = call ptr @record_after(ptr %record, ptr %layout)
  %is_exclusive = call i1 @has_trait(ptr %layout, i64 $IS_EXCLUSIVE)
  br i1 %is_exclusive, label %compare, label %test
compare:
  %meets = call i1 @may_overlap_any(ptr %site, ptr %records, ptr %layout, ptr %record)
  br i1 %meets, label %yes, label %test
yes:
  ret i1 true
no:
  ret i1 false
}
