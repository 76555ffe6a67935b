<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>rust_unsafe</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>InvalidRead</kind>
    <what>Invalid read of size 4</what>
    <stack>
      <frame><obj>rust_unsafe</obj><fn>rust_unsafe::main</fn><file>rust_unsafe.rs</file><line>8</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes after a block of size 12 alloc'd</auxwhat>
    <stack>
      <frame><obj>rust_unsafe</obj><fn>rust_unsafe::main</fn><file>rust_unsafe.rs</file><line>7</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>InvalidWrite</kind>
    <what>Invalid write of size 8</what>
    <stack>
      <frame><obj>rust_unsafe</obj><fn>rust_unsafe::main</fn><file>rust_unsafe.rs</file><line>13</line></frame>
    </stack>
    <auxwhat>Address 0x? is 40 bytes inside a block of size 64 free'd</auxwhat>
    <stack>
      <frame><obj>rust_unsafe</obj><fn>rust_unsafe::main</fn><file>rust_unsafe.rs</file><line>12</line></frame>
    </stack>
    <auxwhat>Block was alloc'd at</auxwhat>
    <stack>
      <frame><obj>rust_unsafe</obj><fn>rust_unsafe::main</fn><file>rust_unsafe.rs</file><line>10</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
