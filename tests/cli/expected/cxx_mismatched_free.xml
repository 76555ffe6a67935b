<valgrindoutput>
  <protocoltool>memcheck</protocoltool>
  <tool>memcheck</tool>
  <args>
    <argv>
      <exe>cxx_mismatched_free</exe>
    </argv>
  </args>
  <status>
    <state>RUNNING</state>
  </status>
  <error>
    <unique>0x0</unique>
    <tid>1</tid>
    <kind>MismatchedFree</kind>
    <what>Mismatched free() / delete / delete []</what>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>10</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 4 alloc'd</auxwhat>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>9</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x1</unique>
    <tid>1</tid>
    <kind>MismatchedFree</kind>
    <what>Mismatched free() / delete / delete []</what>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>11</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 16 alloc'd</auxwhat>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>9</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x2</unique>
    <tid>1</tid>
    <kind>MismatchedFree</kind>
    <what>Mismatched free() / delete / delete []</what>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>12</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 4 alloc'd</auxwhat>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>9</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x3</unique>
    <tid>1</tid>
    <kind>MismatchedFree</kind>
    <what>Mismatched free() / delete / delete []</what>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>13</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 1 alloc'd</auxwhat>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>13</line></frame>
    </stack>
  </error>
  <error>
    <unique>0x4</unique>
    <tid>1</tid>
    <kind>MismatchedFree</kind>
    <what>Mismatched free() / delete / delete []</what>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>15</line></frame>
    </stack>
    <auxwhat>Address 0x? is 0 bytes inside a block of size 1 alloc'd</auxwhat>
    <stack>
      <frame><obj>cxx_mismatched_free</obj><fn>main</fn><file>cxx_mismatched_free.cpp</file><line>14</line></frame>
    </stack>
  </error>
  <status>
    <state>FINISHED</state>
  </status>
  <errorcounts>
    <pair><count>1</count><unique>0x4</unique></pair>
    <pair><count>1</count><unique>0x3</unique></pair>
    <pair><count>1</count><unique>0x2</unique></pair>
    <pair><count>1</count><unique>0x1</unique></pair>
    <pair><count>1</count><unique>0x0</unique></pair>
  </errorcounts>
  <suppcounts />
</valgrindoutput>
